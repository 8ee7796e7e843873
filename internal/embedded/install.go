package embedded

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const minPostgresMajor = 15

// packagePaths are where packages put the server without putting it on PATH.
var packagePaths = []string{
	"/usr/lib/postgresql/*/bin/postgres", "/usr/pgsql-*/bin/postgres",
	"/opt/homebrew/opt/postgresql*/bin/postgres", "/usr/local/opt/postgresql*/bin/postgres",
}

var majorVersionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// installation is a PostgreSQL on this machine, and the user to run it as.
type installation struct {
	// bin is the folder of its programs.
	bin string
	// account is nil unless this process is root, because PostgreSQL refuses to run as root.
	account *syscall.Credential
}

// findPostgres picks an installation that can open the folder's database, if it has one.
func findPostgres(folder Folder) (installation, error) {
	written, _ := os.ReadFile(filepath.Join(folder.dataDir(), "PG_VERSION")) // absent in a new folder
	needed := strings.TrimSpace(string(written))
	var servers []string
	if onPath, err := exec.LookPath("postgres"); err == nil {
		servers = append(servers, onPath)
	}
	for _, pattern := range packagePaths {
		found, _ := filepath.Glob(pattern) // the patterns are well formed
		slices.Reverse(found)              // newest first
		servers = append(servers, found...)
	}
	for _, server := range servers {
		major := majorVersionOf(server)
		if major < minPostgresMajor || needed != "" && needed != strconv.Itoa(major) {
			continue
		}
		// The other programs are beside the server itself, and not beside a link to it.
		if target, err := filepath.EvalSymlinks(server); err == nil {
			account, err := unprivilegedUser(folder)
			return installation{bin: filepath.Dir(target), account: account}, err
		}
	}
	if needed != "" {
		return installation{}, fmt.Errorf("its database needs PostgreSQL %s, which is not installed: install that version, or put it first on PATH; "+
			"to move to another, see \"The embedded servers\" in docs/commands.md", needed)
	}
	return installation{}, errors.New("PostgreSQL 15 or later is not installed: install it " +
		"(apt install postgresql, dnf install postgresql-server, brew install postgresql@17), or set REFIT_DATABASE_URL")
}

func majorVersionOf(server string) (major int) {
	banner, _ := (&exec.Cmd{Path: server, Args: []string{server, "--version"}}).Output() // one that cannot run is version 0
	if match := majorVersionPattern.FindSubmatch(banner); match != nil {
		major, _ = strconv.Atoi(string(match[1]))
	}
	return major
}

// unprivilegedUser picks the user that root runs PostgreSQL as. It prefers the owner
// of existing data. It returns nil if this process is not root.
func unprivilegedUser(folder Folder) (account *syscall.Credential, err error) {
	if os.Geteuid() != 0 {
		return account, nil
	}
	if info, err := os.Stat(folder.dataDir()); err == nil {
		if owner, ok := info.Sys().(*syscall.Stat_t); ok && owner.Uid != 0 {
			return &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}, nil
		}
	}
	for _, name := range []string{"postgres", "nobody"} {
		if found, err := user.Lookup(name); err == nil {
			uid, uidErr := strconv.ParseUint(found.Uid, 10, 32)
			gid, gidErr := strconv.ParseUint(found.Gid, 10, 32)
			return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
		}
	}
	return nil, errors.New("PostgreSQL will not run as root, and there is no user postgres or nobody to run it as")
}

// command prepares one of PostgreSQL's programs. The program inherits the server
// lock, so the lock stays held even if the supervisor is killed.
func (i installation) command(lock *os.File, program string, args ...string) *exec.Cmd {
	path := filepath.Join(i.bin, program)
	return &exec.Cmd{
		Path:        path,
		Args:        append([]string{path}, args...),
		Dir:         "/",
		Env:         []string{"LC_ALL=C"},
		Stdout:      os.Stdout,
		Stderr:      os.Stderr,
		ExtraFiles:  []*os.File{lock},
		SysProcAttr: &syscall.SysProcAttr{Credential: i.account},
	}
}

// chown gives a file to the user that runs PostgreSQL.
func (i installation) chown(path string) error {
	if i.account == nil {
		return nil
	}
	return os.Chown(path, int(i.account.Uid), int(i.account.Gid))
}

// ownsFolder reports whether a path is a private folder of the user that runs PostgreSQL, and no link to one.
func (i installation) ownsFolder(path string) bool {
	user := os.Geteuid()
	if i.account != nil {
		user = int(i.account.Uid)
	}
	info, err := os.Lstat(path)
	return err == nil && info.IsDir() && info.Mode().Perm() == 0o700 && ownerOf(info) == user
}

func ownerOf(info os.FileInfo) int {
	if status, ok := info.Sys().(*syscall.Stat_t); ok {
		return int(status.Uid)
	}
	return 0
}

// initDatabase creates the database if the folder has none. It works in another
// folder and then renames it, so that a crash never leaves half a database in use.
func (i installation) initDatabase(folder Folder, lock *os.File) error {
	home := folder.path("postgres")
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	if err := i.chown(home); err != nil {
		return err
	}
	if err := i.allowEntry(folder); err != nil {
		return err
	}
	if folder.HasDatabase() {
		return nil
	}
	draft := filepath.Join(home, "data.new")
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	// Trust is safe here: there is no TCP, and the socket's folder is private.
	initdb := i.command(lock, "initdb", "-D", draft, "--username", role, "--auth", "trust", "--encoding", "UTF8", "--locale", "C")
	// Its complaint is kept in memory, because the log may be on a disk that initdb has just filled.
	var complaint strings.Builder
	initdb.Stdout = nil
	initdb.Stderr = &complaint
	if err := initdb.Run(); err != nil {
		firstLine, _, _ := strings.Cut(complaint.String(), "\n")
		return errors.Join(fmt.Errorf("initdb: %w: %s", err, firstLine), i.checkReach(folder))
	}
	return os.Rename(draft, folder.dataDir())
}

// allowEntry lets the unprivileged user pass through the state folder, though not list it.
func (i installation) allowEntry(folder Folder) error {
	info, err := os.Stat(string(folder))
	if err != nil || i.account == nil {
		return err
	}
	return os.Chmod(string(folder), info.Mode()|0o011)
}

// CheckPostgres returns an error that says why no server could be started for the
// folder, or nil if one could. It creates nothing.
func (f Folder) CheckPostgres() error {
	found, err := findPostgres(f)
	if err != nil {
		return err
	}
	return found.checkReach(f)
}

// checkReach starts a program as the unprivileged user, which shows whether it can reach both that and the folder.
func (i installation) checkReach(folder Folder) error {
	if i.account == nil {
		return nil
	}
	trial := i.command(nil, "postgres", "--version")
	trial.Dir = nearestExistingParent(folder.path())
	trial.Stdout = nil
	trial.ExtraFiles = nil
	if trial.Run() != nil {
		return i.unreachableError(folder)
	}
	return nil
}

func nearestExistingParent(path string) string {
	for {
		path = filepath.Dir(path)
		if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
			return path
		}
	}
}

func (i installation) unreachableError(folder Folder) error {
	return fmt.Errorf("as root, Refit runs PostgreSQL as uid %d, which must be able to enter every folder above %s and %s: "+
		"set REFIT_STATE_DIR to a place that it can reach", i.account.Uid, folder, i.bin)
}
