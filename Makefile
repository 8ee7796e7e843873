WITH_SERVERS := .ci/with-tools servers
DEMO := PATH="$(CURDIR)/bin:$$PATH" $(WITH_SERVERS) refit-sim

.PHONY: build install demo demo-ocm sim test chaos bench lint

build:
	go build -o bin/ ./cmd/...

install:
	go install ./cmd/refit

demo: build
	@$(DEMO) --clusters 30 --delay 300ms -- sh cmd/refit-sim/demo.sh docs/examples/capi-rollout.yaml

demo-ocm: build
	@$(DEMO) --platform ocm --clusters 30 --slow 1 --delay 700ms -- sh cmd/refit-sim/demo.sh docs/examples/ocm-rollout.yaml

sim: build
	@$(DEMO) $(SIM)

test:
	$(WITH_SERVERS) go test -race -parallel 4 -timeout 15m ./...

# The fault suite at full length. CI runs one short storm, as part of test.
SEEDS ?= 30
chaos:
	$(WITH_SERVERS) go test -v -count 1 -parallel 2 -timeout 4h ./internal/chaos -args -seeds $(SEEDS) -mutants

bench:
	$(WITH_SERVERS) go test -p 1 -run '^$$' -bench . -timeout 30m ./...

lint:
	go vet ./...
	.ci/with-tools lint golangci-lint run
