package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/refit-fleet/refit/migrations"
)

const oldestPostgres = 15

// ErrBehind means that a database lacks a migration.
var ErrBehind = errors.New("its schema is not up to date")

func (s *Store) requireCurrent(ctx context.Context) error {
	known := len(migrations.Names())
	applied, err := schemaVersion(ctx, s.pool, known)
	if err == nil && applied < known {
		err = fmt.Errorf("%w: it has %d of %d migrations", ErrBehind, applied, known)
	}
	return err
}

// migrate takes no lock and needs no right to write when the schema is current.
func (s *Store) migrate(ctx context.Context) error {
	if err := s.requireCurrent(ctx); !errors.Is(err, ErrBehind) {
		return err
	}
	files := migrations.Names()
	return s.exclusively(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `
			do $$ begin if to_regnamespace('refit') is null then create schema refit; end if; end $$;
			create table if not exists refit.migrations (version integer primary key, applied_at timestamptz not null default now())`); err != nil {
			return fmt.Errorf("create schema refit: %w", err)
		}
		applied, err := schemaVersion(ctx, tx, len(files))
		for ; err == nil && applied < len(files); applied++ {
			err = applyMigration(ctx, tx, applied+1, files[applied])
		}
		return err
	})
}

func applyMigration(ctx context.Context, tx pgx.Tx, version int, file string) error {
	script, err := migrations.Files.ReadFile(file)
	if err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, string(script)); err != nil {
		return fmt.Errorf("migration %s: %w", file, err)
	}
	_, err = tx.Exec(ctx, `insert into refit.migrations (version) values ($1)`, version)
	return err
}

func schemaVersion(ctx context.Context, db querier, known int) (applied int, err error) {
	var server int
	var exists bool
	if err := db.QueryRow(ctx, `select current_setting('server_version_num')::int / 10000,
		exists (select from pg_tables where schemaname = 'refit' and tablename = 'migrations')`).Scan(&server, &exists); err != nil {
		return 0, err
	}
	if server < oldestPostgres {
		return 0, fmt.Errorf("the server is PostgreSQL %d, and Refit needs %d or later", server, oldestPostgres)
	}
	if exists {
		err = db.QueryRow(ctx, `select coalesce(max(version), 0) from refit.migrations`).Scan(&applied)
	}
	if applied > known {
		return 0, fmt.Errorf("its schema is version %d, and this refit knows versions up to %d: use a newer refit", applied, known)
	}
	return applied, err
}
