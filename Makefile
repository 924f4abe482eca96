# `make help` lists the targets. ARGS goes to the program or the tests that a target runs, as in
# `make bench ARGS="-brokers tidemark"`.

GOLANGCI_LINT_VERSION := 2.15.0
RUFF_VERSION := 0.17.8
BIOME_VERSION := 2.6.11

FUZZ_TIME ?= 10s
FUZZ_JOBS ?= 2
SEEDS ?= 1-1000
SOAK_TIME ?= 10m
SOAK_FAULTS_TIME ?= 30m
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tidemark/tools
GOLANGCI_LINT := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
RUFF := $(TOOLS)/ruff-$(RUFF_VERSION)/bin/ruff
BIOME := $(TOOLS)/biome-$(BIOME_VERSION)/node_modules/.bin/biome

# The tests under test/ run the broker as a process. Go's test cache cannot see its sources, hence -count=1.
PROCESS_TEST := go -C test test -count=1
# The tag gives franz-go mutexes that let a fake clock advance. Without it the simulation is skipped.
SIM_TEST := $(PROCESS_TEST) -tags synctests
BENCH := TIDEMARK_BINARY="$(or $(TIDEMARK_BINARY),$(CURDIR)/bin/tidemark)" go -C test run ./bench

.PHONY: build run test race fuzz sim lint lint-go lint-python lint-shell lint-javascript
.PHONY: image image-test compat compat-short soak soak-faults fixture conformance-kafka bench performance scale clients kafka help

build: ## Build bin/tidemark, a static binary
	CGO_ENABLED=0 go build -o bin/tidemark ./cmd/tidemark

run: build ## Serve localhost:9092 from ./data
	bin/tidemark serve $(ARGS)

test: ## Run the tests that need only Go: packages, conformance, Go clients, crashes
	go test ./... $(ARGS)
	$(PROCESS_TEST) ./... $(ARGS)
	$(SIM_TEST) ./sim $(ARGS)

race: ## Run the same tests, and the broker under them, with the race detector
	go test -race -timeout 30m ./... $(ARGS)
	go build -race -o bin/tidemark-race ./cmd/tidemark
	GORACE=halt_on_error=1 TIDEMARK_BINARY="$(CURDIR)/bin/tidemark-race" $(PROCESS_TEST) -timeout 30m ./... $(ARGS)
	$(SIM_TEST) -race -timeout 30m ./sim $(ARGS)

fuzz: ## Run each fuzz target for FUZZ_TIME, FUZZ_JOBS of them at once
	@grep -ro --include='*_test.go' '^func Fuzz[A-Za-z0-9]*' internal pkg | sed 's,/[^/]*:func , ,' | \
		xargs -n 2 -P $(FUZZ_JOBS) test/fuzz $(FUZZ_TIME)

sim: ## Simulate a cluster under faults for each of SEEDS, a number or a range
	$(SIM_TEST) -timeout 0 -run TestSeeds ./sim $(ARGS) -seeds $(SEEDS)

compat: clients kafka ## Run every client and Kafka's tools against the broker, and the long crash, flood and cluster tests
	@test/require chromium
	@test/require chromedriver chromium-driver
	$(PROCESS_TEST) -tags clients -timeout 60m ./compat -long $(ARGS)
	$(PROCESS_TEST) ./conformance -slow

compat-short: clients kafka ## Have each client produce, consume, commit and resume
	$(PROCESS_TEST) -tags clients -v -run 'TestClient/resume|TestTransactionsOf|TestTool(Topics|ConsumerGroups|Configs|DumpLog|Formatters|ACLs)|TestInstalled' ./compat $(ARGS)

image: ## Build the container image "tidemark" with podman
	test/image/build

image-test: image ## Run compose files of each dialect, and Testcontainers' launch sequences, on that image
	@test/require podman-compose
	$(PROCESS_TEST) -tags clients -timeout 20m ./image $(ARGS)

soak: ## Keep three nodes under full load for SOAK_TIME, with no election and no ISR change
	$(PROCESS_TEST) -timeout 0 -v -run TestSoak ./compat -soak $(SOAK_TIME) $(ARGS)

soak-faults: ## Keep three nodes under mixed load and faults for SOAK_FAULTS_TIME (at least 5m), with no loss and no leak
	$(PROCESS_TEST) -timeout 0 -v -run TestEndurance ./compat -soak-faults $(SOAK_FAULTS_TIME) $(ARGS)

fixture: ## Keep a data directory of this release as NAME, for every later one to open
	go test -count=1 -run TestThisReleaseOpensItsOwnDirectory ./internal/node -keep-as $(or $(NAME),$(error give it a NAME))

conformance-kafka: kafka ## Run the conformance tests on Apache Kafka
	CONFORMANCE_BROKER=kafka $(PROCESS_TEST) -timeout 30m ./conformance -slow $(ARGS)

bench: build kafka ## Measure Tidemark beside Apache Kafka, in about ten minutes
	@$(BENCH) $(ARGS)

performance: build kafka ## Print the tables of docs/performance.md and draw its chart, in about forty minutes
	@$(BENCH) -suite one-node,three-nodes,failover,partitions,tools -chart "$(CURDIR)/docs/performance.svg" $(ARGS)

scale: build ## Measure Tidemark at its usual sizes and at ten times those, in about five minutes
	@$(BENCH) -suite scale $(ARGS)

lint: lint-go lint-python lint-shell lint-javascript ## Run every linter

# The macOS pass covers the files that are built everywhere but on Linux.
lint-go: $(GOLANGCI_LINT)
	go vet ./...
	go -C test vet -tags clients ./...
	GOOS=darwin go vet ./...
	"$(GOLANGCI_LINT)" run ./...
	cd test && "$(GOLANGCI_LINT)" run --build-tags clients ./...

lint-python: $(RUFF)
	"$(RUFF)" check --no-cache .
	"$(RUFF)" format --no-cache --check test/compat/clients

lint-shell:
	@test/require shellcheck
	shellcheck $$(grep -rIlE '^#!.*\b(ba)?sh$$' .ci configs test)

lint-javascript: $(BIOME)
	"$(BIOME)" check --error-on-warnings test/compat/clients/*.js internal/console/assets/*.js internal/console/assets/*.css

clients:
	@test/compat/clients/install

# Debian's Maven brings a Java with it.
kafka:
ifndef KAFKA_HOME
	@test/require mvn maven
	@test/kafka/install >/dev/null
endif

# Building golangci-lint takes minutes, so one on PATH is used if it has the right version.
$(GOLANGCI_LINT):
	mkdir -p "$(@D)"
	if [ "$$(golangci-lint version --short 2>/dev/null)" = $(GOLANGCI_LINT_VERSION) ]; then \
		cp "$$(command -v golangci-lint)" "$@"; \
	else \
		GOBIN="$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION); \
	fi

$(RUFF):
	@test/require python3 python3-venv
	python3 -m venv --clear "$(TOOLS)/ruff-$(RUFF_VERSION)"
	"$(@D)/pip" install --quiet --disable-pip-version-check ruff==$(RUFF_VERSION)

$(BIOME):
	@test/require npm
	npm install --prefix "$(TOOLS)/biome-$(BIOME_VERSION)" --no-audit --no-fund --loglevel=error @biomejs/biome@$(BIOME_VERSION)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
