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

const oldestPostgres = 15

// usualPlaces are where packages put the server without putting it on PATH.
var usualPlaces = []string{
	"/usr/lib/postgresql/*/bin/postgres", "/usr/pgsql-*/bin/postgres",
	"/opt/homebrew/opt/postgresql*/bin/postgres", "/usr/local/opt/postgresql*/bin/postgres",
}

var majorVersion = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// install is a PostgreSQL on this machine, and who to run it as.
type install struct {
	bin string
	// account is nil unless this process is root.
	account *syscall.Credential
}

// findPostgres picks an installation that can open the folder's database, if it has one.
func findPostgres(folder Folder) (install, error) {
	written, _ := os.ReadFile(filepath.Join(folder.dataDir(), "PG_VERSION")) // absent in a new folder
	needed := strings.TrimSpace(string(written))
	var servers []string
	if onPath, err := exec.LookPath("postgres"); err == nil {
		servers = append(servers, onPath)
	}
	for _, pattern := range usualPlaces {
		found, _ := filepath.Glob(pattern) // the patterns are well formed
		slices.Reverse(found)
		servers = append(servers, found...)
	}
	for _, server := range servers {
		major := majorOf(server)
		if target, err := filepath.EvalSymlinks(server); err == nil && major >= oldestPostgres && (needed == "" || needed == strconv.Itoa(major)) {
			account, err := unprivileged(folder)
			return install{filepath.Dir(target), account}, err
		}
	}
	if needed != "" {
		return install{}, fmt.Errorf("its database needs PostgreSQL %s, which is not installed: install that version, or put it first on PATH", needed)
	}
	return install{}, errors.New("PostgreSQL 15 or later is not installed: install it " +
		"(apt install postgresql, dnf install postgresql-server, brew install postgresql@17), or set REFIT_DATABASE_URL")
}

func majorOf(server string) (major int) {
	banner, _ := (&exec.Cmd{Path: server, Args: []string{server, "--version"}}).Output() // one that cannot run is version 0
	if match := majorVersion.FindSubmatch(banner); match != nil {
		major, _ = strconv.Atoi(string(match[1]))
	}
	return major
}

// unprivileged picks the user that root runs PostgreSQL as: whoever owns the data already, if anyone.
func unprivileged(folder Folder) (account *syscall.Credential, err error) {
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

// command runs one of PostgreSQL's programs, which keeps the server lock held
// even if the keeper is killed.
func (i install) command(lock *os.File, program string, args ...string) *exec.Cmd {
	path := filepath.Join(i.bin, program)
	return &exec.Cmd{Path: path, Args: append([]string{path}, args...), Dir: "/", Env: []string{"LC_ALL=C"},
		Stdout: os.Stdout, Stderr: os.Stderr, ExtraFiles: []*os.File{lock}, SysProcAttr: &syscall.SysProcAttr{Credential: i.account}}
}

func (i install) own(path string) error {
	if i.account == nil {
		return nil
	}
	return os.Chown(path, int(i.account.Uid), int(i.account.Gid))
}

// prepare makes the database if the folder has none. It is built aside and
// renamed, so that a half-made one is never taken for whole.
func (i install) prepare(folder Folder, lock *os.File) error {
	home := folder.path("postgres")
	if err := errors.Join(os.MkdirAll(home, 0o700), i.own(home), i.letIn(folder)); err != nil || folder.HasDatabase() {
		return err
	}
	draft := filepath.Join(home, "data.new")
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	// Trust is safe here: there is no TCP, and the socket's folder is private.
	initdb := i.command(lock, "initdb", "-D", draft, "--username", role, "--auth", "trust", "--encoding", "UTF8", "--locale", "C")
	initdb.Stdout = nil
	if err := initdb.Run(); err != nil {
		if i.account != nil {
			return fmt.Errorf("initdb: %w; %w", err, i.shutOut(folder))
		}
		return fmt.Errorf("initdb: %w", err)
	}
	return os.Rename(draft, folder.dataDir())
}

// letIn lets the unprivileged user pass through the state folder, though not list it.
func (i install) letIn(folder Folder) error {
	info, err := os.Stat(string(folder))
	if err != nil || i.account == nil {
		return err
	}
	return os.Chmod(string(folder), info.Mode()|0o011)
}

// CanRunPostgres reports why no server could be started for the folder, if none could.
func (f Folder) CanRunPostgres() error {
	found, err := findPostgres(f)
	if err != nil || found.account == nil {
		return err
	}
	above := filepath.Dir(f.path())
	for _, err := os.Stat(above); errors.Is(err, os.ErrNotExist); _, err = os.Stat(above) {
		above = filepath.Dir(above)
	}
	trial := found.command(nil, "postgres", "--version")
	if trial.Dir, trial.Stdout, trial.ExtraFiles = above, nil, nil; trial.Run() != nil {
		return found.shutOut(f)
	}
	return nil
}

func (i install) shutOut(folder Folder) error {
	return fmt.Errorf("as root, Refit runs PostgreSQL as uid %d, which must be able to enter every folder above %s and %s: "+
		"set REFIT_STATE_DIR to a place that it can reach", i.account.Uid, folder, i.bin)
}
