package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/refit-fleet/refit/internal/api"
	"github.com/refit-fleet/refit/internal/check/runner"
	"github.com/refit-fleet/refit/internal/driver"
	"github.com/refit-fleet/refit/internal/driver/drivers"
	"github.com/refit-fleet/refit/internal/endpoint"
	"github.com/refit-fleet/refit/internal/kube"
	"github.com/refit-fleet/refit/internal/output"
	"github.com/refit-fleet/refit/messages/queue"
	"github.com/refit-fleet/refit/store"
)

// app is one invocation: its settings, and what it has opened.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	server, publicURL string
	databaseURL       string
	stateDir          string
	nats              queue.Config
	kubeconfig        kube.Kubeconfig
	plugins           driver.Plugins
	endpoints         endpoint.File
	logLevel          string
	logFormat         string
	format            output.Format
	// wide gives a table every column, however wide that makes it.
	wide                         bool
	because                      api.Because
	recursive, detailedExitCodes bool
	// noMigrate makes a database that lacks a migration an error.
	noMigrate bool
	// upgradesServices lets a command migrate a database that older workers are using.
	upgradesServices bool

	// parsed is set once the command line has been accepted. An error before that is one of usage.
	parsed bool
	log    *slog.Logger
	// caller carries out the command's operations, here or through --server.
	caller api.Caller
	// store and queue are nil until they have been opened.
	store   *store.Store
	queueMu sync.Mutex
	queue   *queue.Queue
	// warmer has the drivers that `refit run` opened ahead of its worker.
	warmer drivers.Warmer
	// runEnded tells a command of each run that its own scheduler has ended. It is nil if the command brings none.
	runEnded chan struct{}
	// closers are called, last first, when the command ends.
	closers []func() error
}

// The groups in which the help lists the commands.
const (
	groupRun     = "run"
	groupRead    = "read"
	groupControl = "control"
	groupServe   = "serve"
	groupSignIn  = "sign-in"
)

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "refit",
		Short: "Upgrade fleets of Kubernetes clusters in safe batches, and keep the record",
		Example: `  refit plan -f rollout.yaml    # what would happen
  refit run -f rollout.yaml     # do it, with live progress
  refit history                 # what happened`,
		Version:           buildVersion(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: a.setUp,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	for _, setting := range a.settings() {
		flags.StringVar(setting.value, setting.flag, "", setting.usage+" ($"+setting.variable()+")")
	}
	flags.StringVar(&a.kubeconfig.Path, "kubeconfig", "", "kubeconfig file ($KUBECONFIG)")
	flags.StringSliceVar(&a.plugins.Env, "plugin-env", nil, "names of the variables that those programs get, beside PATH")
	flags.BoolVar(&a.detailedExitCodes, "detailed-exit-codes", false,
		"exit 5 for drift or a finding, 6 for a plan that is all blocked, 7 rejected, 8 forbidden, 9 unreachable")

	addGroup(root, groupRun, "Roll out:",
		a.checkCommand(), a.runCommand(), a.planCommand(), a.submitCommand(), a.validateCommand(), a.diffCommand(), a.applyCommand(), a.deleteCommand())
	addGroup(root, groupRead, "Look:",
		a.statusCommand(), a.whyCommand(), a.windowsCommand(), a.getCommand(), a.driftCommand(), a.versionsCommand(),
		a.logsCommand(), a.historyCommand(), a.sqlCommand())
	addGroup(root, groupControl, "Control:",
		a.pauseCommand(), a.resumeCommand(), a.approveCommand(), a.rejectCommand(), a.skipCommand(), a.postponeCommand(),
		a.addCommand(), a.retryCommand(), a.abortCommand(), a.cleanupCommand(), a.pruneCommand())
	addGroup(root, groupSignIn, "Use a server:", a.loginCommand(), a.logoutCommand(), a.whoamiCommand())
	addGroup(root, groupServe, "Serve:",
		a.upCommand(), a.schedulerCommand(), a.workerCommand(), a.webCommand(), a.migrateCommand())
	root.AddCommand(a.doctorCommand(), a.notifyCommand(), a.schemaCommand(), a.versionCommand())
	a.registerCompletions(root)
	return root
}

func addGroup(root *cobra.Command, id, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: id, Title: title})
	for _, command := range commands {
		command.GroupID = id
		root.AddCommand(command)
	}
}

// setting is a flag that an environment variable can stand in for.
type setting struct {
	value       *string
	flag, usage string
}

func (s setting) variable() string {
	return "REFIT_" + strings.ToUpper(strings.ReplaceAll(s.flag, "-", "_"))
}

func (a *app) settings() []setting {
	return []setting{
		{&a.server, "server", "URL of a Refit server; the command then needs no database, NATS or kubeconfig"},
		{&a.publicURL, "public-url", "for a service: where browsers reach the dashboard, for sign-in and links"},
		{&a.databaseURL, "database-url", "PostgreSQL URL; without one, a private server runs in the state folder"},
		{&a.nats.URL, "nats-url", "NATS URL; without one, a server runs inside this process"},
		{&a.nats.Credentials, "nats-creds", "NATS credentials file"},
		{&a.nats.CA, "nats-ca", "certificates that the NATS server's must chain to"},
		{&a.nats.Certificate, "nats-cert", "client certificate for NATS"},
		{&a.nats.Key, "nats-key", "key of that certificate"},
		{&a.stateDir, "state-dir", "folder of the embedded servers"},
		{&a.plugins.Dir, "plugin-dir", "the one folder whose programs a command source or a Check may run"},
		{&a.endpoints.Path, "endpoints", "file that lists the addresses which documents may name"},
		{&a.logLevel, "log-level", "debug, info, warn or error"},
		{&a.logFormat, "log-format", "text or json"},
	}
}

// setUp runs before every command. The environment is read here, and not used for
// the flags' defaults, so that the help never prints a secret.
func (a *app) setUp(command *cobra.Command, _ []string) error {
	// Cobra would check these only later, when a failure no longer counts as one of usage.
	if err := command.ValidateFlagGroups(); err != nil {
		return err
	}
	for _, setting := range a.settings() {
		*setting.value = cmp.Or(*setting.value, os.Getenv(setting.variable()))
	}
	log, err := a.newLogger(command)
	if err != nil {
		return err
	}
	a.log = log
	if a.format == output.Wide {
		a.format = output.Table
		a.wide = true
	}
	if err := a.chooseServer(command); err != nil {
		return err
	}
	if a.caller, err = a.newCaller(); err != nil {
		return err
	}
	a.parsed = true
	return nil
}

// chooseServer lets what is on the command line win over REFIT_SERVER.
func (a *app) chooseServer(command *cobra.Command) (err error) {
	flags := command.Flags()
	needsDatabase := command.GroupID == groupServe || flags.Changed("database-url") || flags.Changed("local")
	if needsDatabase && flags.Changed("server") {
		return errors.New("--server cannot go with --database-url, --local, or a command that is itself a service")
	}
	if needsDatabase {
		a.server = ""
	}
	if a.publicURL != "" {
		if a.publicURL, err = api.BaseURL(a.publicURL); err != nil {
			return fmt.Errorf("--public-url: %w", err)
		}
	}
	return nil
}

func (a *app) newLogger(command *cobra.Command) (*slog.Logger, error) {
	level := slog.LevelWarn
	if command.GroupID == groupServe {
		level = slog.LevelInfo
	}
	if a.logLevel != "" {
		if err := level.UnmarshalText([]byte(a.logLevel)); err != nil {
			return nil, fmt.Errorf("--log-level %q: use debug, info, warn or error", a.logLevel)
		}
	}
	options := &slog.HandlerOptions{Level: level}
	switch a.logFormat {
	case "", "text":
		return slog.New(slog.NewTextHandler(a.stderr, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(a.stderr, options)), nil
	}
	return nil, fmt.Errorf("--log-format %q: use text or json", a.logFormat)
}

// checkRunner runs Checks with this invocation's endpoints and programs.
func (a *app) checkRunner() runner.Runner {
	return runner.Runner{Endpoints: a.endpoints, Plugins: a.plugins}
}

// optionalArg is the argument at index i, or empty if it was left out.
func optionalArg(args []string, i int) string {
	if i >= len(args) {
		return ""
	}
	return args[i]
}
