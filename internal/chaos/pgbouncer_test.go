package chaos

import (
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/internal/sim"
	"github.com/refit-fleet/refit/internal/testenv"
)

// pgBouncerConfig has fewer server connections than its clients open, so that they must share them.
// After a crash of PostgreSQL it tries again within a second, and not the default 15.
const pgBouncerConfig = `[databases]
postgres = host=%s port=%s user=refit

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 8
server_round_robin = 1
server_login_retry = 1
`

// startPgBouncer returns once PostgreSQL answers through it.
func (in *installation) startPgBouncer() {
	// PgBouncer may run as a user who cannot open the server's socket.
	host, port, err := net.SplitHostPort(in.proxyToPostgres().address)
	testenv.Must(in.t, err)
	ports, err := sim.FreePorts(1)
	testenv.Must(in.t, err)
	config := filepath.Join(in.dir, "pgbouncer.ini")
	testenv.Must(in.t, os.WriteFile(config, fmt.Appendf(nil, pgBouncerConfig, host, port, ports[0]), 0o644))
	args := []string{config}
	if os.Geteuid() == 0 {
		// It refuses to run as root.
		args = []string{"--user", "nobody", config}
	}
	in.pgBouncer = in.supervise("pgbouncer", nil, "pgbouncer", args...)
	in.pgBouncerAddress = fmt.Sprint("127.0.0.1:", ports[0])
	testenv.Await(in.t, "PgBouncer to answer", func() bool {
		conn, err := pgx.Connect(in.t.Context(), databaseURL(in.pgBouncerAddress))
		return err == nil && conn.Close(in.t.Context()) == nil
	})
}
