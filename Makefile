WITH_SERVERS := .ci/with-tools servers
DEMO := PATH="$(CURDIR)/bin:$$PATH" $(WITH_SERVERS) refit-sim

.PHONY: build install demo sim test lint

build:
	go build -o bin/ ./cmd/...

install:
	go install ./cmd/refit

demo: build
	@$(DEMO) --clusters 30 --slow 1 --delay 700ms -- sh cmd/refit-sim/demo.sh docs/examples/ocm-rollout.yaml

sim: build
	@$(DEMO) $(SIM)

test:
	$(WITH_SERVERS) go test -race -timeout 15m ./...

lint:
	go vet ./...
	.ci/with-tools lint golangci-lint run
