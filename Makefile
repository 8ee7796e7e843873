WITH_SERVERS := .ci/with-tools servers
DEMO := PATH="$(CURDIR)/bin:$$PATH" $(WITH_SERVERS) refit-sim
WITH_CONTROLLERS := PATH="$(CURDIR)/bin:$$PATH" .ci/with-tools controllers
WITH_TEST_TOOLS := .ci/with-tools tests

# Upstream's controllers are built from modules of their own, one for each platform.
# Without optimisation they compile in half the time, and lint shares that build.
UPSTREAM := $(patsubst internal/upstream/%/go.mod,%,$(wildcard internal/upstream/*/go.mod))
UNOPTIMISED := GOFLAGS="$$(go env GOFLAGS) '-gcflags=all=-N -l -dwarf=false'"

.PHONY: build install dist demo demo-git demo-ocm demo-real sim test test-long test-real test-real-command test-real-checks test-real-git chaos bench lint

build:
	go build -o bin/ ./cmd/...

install:
	go install -ldflags '-X main.stamped=$(VERSION)' ./cmd/refit

VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux_amd64 linux_arm64 darwin_amd64 darwin_arm64
SHA256SUM := $(shell command -v sha256sum || echo shasum -a 256)
dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		name=refit_$(VERSION)_$$platform; \
		CGO_ENABLED=0 GOOS=$${platform%_*} GOARCH=$${platform#*_} \
			go build -trimpath -ldflags '-s -w -X main.stamped=$(VERSION)' -o dist/$$name/ ./cmd/refit; \
		git ls-files LICENSE README.md docs deploy | tar -cf - -T - | tar -xf - -C dist/$$name; \
		tar -czf dist/$$name.tar.gz -C dist $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $(SHA256SUM) *.tar.gz > SHA256SUMS

demo: build
	@$(DEMO) --clusters 30 --budgets 1 --delay 300ms -- sh cmd/refit-sim/demo.sh docs/examples/capi-rollout.yaml docs/examples/checks.yaml

demo-git: build
	@$(DEMO) --git --clusters 6 --current 1 --delay 300ms -- sh cmd/refit-sim/demo-git.sh docs/examples/git-source.yaml docs/examples/capi-rollout.yaml

demo-ocm: build
	@$(DEMO) --platform ocm --clusters 30 --slow 1 --delay 700ms -- sh cmd/refit-sim/demo.sh docs/examples/ocm-rollout.yaml

demo-real: build upstream-capi
	@$(WITH_CONTROLLERS) refit-sim --real -- sh cmd/refit-sim/demo.sh cmd/refit-sim/real-rollout.yaml

sim: build
	@$(DEMO) $(SIM)

# These packages only compute, on one goroutine. The race detector would make their property tests ten times slower.
SEQUENTIAL := calendar catalog recur spec

# These tests repeat whole runs for every driver, provider, crash point or fault. They must be in a package that test-long names.
LONG := ^Test(EveryDriverConforms|EachProviderTakes|AWorkerStopsAtEveryBoundary|NoFaultBreaks|TheAuditNoticesABroken)
RACE_TEST := $(WITH_TEST_TOOLS) go test -race -parallel 8 -timeout 30m

# e2e takes longest, so it starts first.
test:
	go test $(SEQUENTIAL:%=./internal/%)
	$(RACE_TEST) -skip '$(LONG)' ./internal/e2e $$(go list ./... | grep -v $(SEQUENTIAL:%=-e '/internal/%$$'))

test-long:
	$(RACE_TEST) -run '$(LONG)' ./internal/e2e ./internal/chaos

upstream-%:
	cd internal/upstream/$* && $(UNOPTIMISED) go build -o $(CURDIR)/bin/upstream-$* .

# make test-real-capi, test-real-ocm or test-real-command runs one platform, and RUN picks tests by name.
test-real: $(UPSTREAM:%=test-real-%) test-real-command test-real-checks test-real-git

test-real-command: build
	PATH="$(CURDIR)/bin:$$PATH" .ci/with-tools upgrade go test -tags real -count 1 -run '$(RUN)' ./internal/real/command

test-real-checks:
	go test -tags generate ./internal/check/builtin/generate
	.ci/with-tools upgrade .ci/with-tools controllers go test -tags real -count 1 -run '^TestReal.*$(RUN)' ./internal/check/builtin

# One package at a time, because more Gitea servers at once answer too slowly on two cores.
test-real-git:
	$(WITH_TEST_TOOLS) .ci/with-tools git go test -tags real -count 1 -p 1 -parallel 4 -run '^TestReal.*$(RUN)' ./internal/git ./internal/e2e ./cmd/refit

# More clusters at once only queue at their one management cluster, until its clients time out.
PARALLEL = 8
test-real-capi: PARALLEL = 4

# A larger heap spares the API servers much of their garbage collection.
test test-long test-real-capi demo-real: export GOGC = 300

test-real-%: build upstream-%
	$(WITH_CONTROLLERS) .ci/with-tools git go test -tags real -count 1 -parallel $(PARALLEL) -timeout 40m -run '$(RUN)' ./internal/real/$*/...

# The fault suite at full length, with 100 faults for each seed. CI runs one short chaos run, as part of test-long.
SEEDS ?= 20
chaos:
	$(WITH_TEST_TOOLS) go test -v -count 1 -parallel 2 -timeout 4h ./internal/chaos -args -seeds $(SEEDS) -mutants

bench:
	$(WITH_SERVERS) go test -p 1 -run '^$$' -bench . -timeout 1h ./...

lint: $(UPSTREAM:%=lint-%)
	go vet -tags real ./...
	.ci/check-api
	.ci/with-tools lint golangci-lint run --build-tags real

lint-%:
	cd internal/upstream/$* && $(UNOPTIMISED) go vet ./...
	cd internal/upstream/$* && $(UNOPTIMISED) $(CURDIR)/.ci/with-tools lint golangci-lint run
