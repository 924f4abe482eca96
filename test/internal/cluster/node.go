package cluster

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tidemark-broker/tidemark/test/internal/rawclient"
)

// Kind says which broker to run.
type Kind int

// The brokers.
const (
	Tidemark Kind = iota
	Kafka
)

func (k Kind) String() string {
	if k == Kafka {
		return "kafka"
	}
	return "tidemark"
}

const (
	// A JVM on a busy machine needs most of this.
	startTimeout = 3 * time.Minute
	stopTimeout  = 2 * time.Minute
	pollInterval = 5 * time.Millisecond

	kafkaClusterID = "dGlkZW1hcmstdGVzdGluZw"
	// The JVM exits with this status after it has handled SIGTERM.
	terminatedJVM = 128 + int(syscall.SIGTERM)
)

// Options describe one node that is both broker and controller.
type Options struct {
	Kind Kind
	// Settings go into server.properties, over the few that make a lone node work.
	Settings map[string]string
	// Dir holds the node's properties, output and data. If it is empty the node
	// gets a temporary folder, which Close removes.
	Dir string
	// Env holds KEY=value additions to the broker's environment.
	Env []string
	// KafkaVersion names a release other than that of KafkaHome.
	KafkaVersion string
}

// Node is a broker process and its files. Its methods are not safe for concurrent use.
type Node struct {
	Kind Kind
	ID   int32
	// Addr and ControllerAddr are the host:port of the two listeners. A node
	// without the role has no such address.
	Addr, ControllerAddr string
	// Access is how to get into both.
	Access rawclient.Access
	// HTTPAddr serves Tidemark's metrics and health.
	HTTPAddr string
	// DataDir is the value of log.dirs.
	DataDir string
	// PropertiesFile is read at each start.
	PropertiesFile string

	clustered  bool
	release    string // Options.KafkaVersion
	outputFile string
	env        []string
	process    *Process
	cleanups   []func()
}

// Start runs a node and waits until it serves. The caller must Close it.
func Start(options Options) (*Node, error) {
	n, err := Prepare(options)
	if err != nil {
		return nil, err
	}
	if err := n.Restart(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Prepare does all that Start does short of running the broker, which is left
// to Restart. It is for callers that time the start or expect it to fail.
func Prepare(options Options) (*Node, error) {
	n := &Node{Kind: options.Kind, ID: 1, env: options.Env, release: options.KafkaVersion}
	if id, err := strconv.ParseInt(options.Settings["node.id"], 10, 32); err == nil {
		n.ID = int32(id)
	}
	settings := map[string]string{
		"offsets.topic.replication.factor":                 "1",
		"transaction.state.log.replication.factor":         "1",
		"transaction.state.log.min.isr":                    "1",
		"share.coordinator.state.topic.replication.factor": "1",
		"share.coordinator.state.topic.min.isr":            "1",
	}
	maps.Copy(settings, options.Settings)
	err := n.reserve(options.Dir, &n.Addr, &n.ControllerAddr, &n.HTTPAddr)
	if err == nil {
		err = n.configure([]*Node{n}, settings)
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// reserve gives the node its folder, and fills in each of the addresses.
func (n *Node) reserve(dir string, addresses ...*string) error {
	if dir == "" {
		var err error
		if dir, err = os.MkdirTemp("", n.Kind.String()+"-node-"); err != nil {
			return err
		}
		n.cleanups = append(n.cleanups, func() { _ = os.RemoveAll(dir) })
	} else if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	n.DataDir = filepath.Join(dir, "data")
	n.PropertiesFile = filepath.Join(dir, "server.properties")
	n.outputFile = filepath.Join(dir, "output.log")

	for _, field := range addresses {
		address, release, err := ReservePort()
		if err != nil {
			return err
		}
		*field = address
		n.cleanups = append(n.cleanups, release)
	}
	return nil
}

// configure does all that is left before the node can be launched.
func (n *Node) configure(controllers []*Node, settings map[string]string) error {
	if err := n.writeProperties(controllers, settings); err != nil {
		return err
	}
	if n.Kind == Kafka {
		return n.formatForKafka()
	}
	_, err := BuildTidemark()
	return err
}

func (n *Node) writeProperties(controllers []*Node, overrides map[string]string) error {
	var voters, roles, listeners []string
	for _, voter := range controllers {
		voters = append(voters, fmt.Sprintf("%d@%s", voter.ID, voter.ControllerAddr))
	}
	if n.Addr != "" {
		roles, listeners = append(roles, "broker"), append(listeners, "PLAINTEXT://"+n.Addr)
	}
	if n.ControllerAddr != "" {
		roles, listeners = append(roles, "controller"), append(listeners, "CONTROLLER://"+n.ControllerAddr)
	}
	settings := map[string]string{
		"node.id":                   fmt.Sprint(n.ID),
		"process.roles":             strings.Join(roles, ","),
		"controller.quorum.voters":  strings.Join(voters, ","),
		"controller.listener.names": "CONTROLLER",
		"listeners":                 strings.Join(listeners, ","),
		"log.dirs":                  n.DataDir,
		"tidemark.http.address":     n.HTTPAddr,

		"group.initial.rebalance.delay.ms": "0",
	}
	maps.Copy(settings, overrides)
	n.DataDir = settings["log.dirs"]

	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(&text, "%s=%s\n", key, settings[key])
	}
	return os.WriteFile(n.PropertiesFile, []byte(text.String()), 0o644)
}

func (n *Node) kafkaHome() (string, error) {
	if n.release != "" {
		return InstallKafka(n.release)
	}
	return KafkaHome()
}

func (n *Node) formatForKafka() error {
	home, err := n.kafkaHome()
	if err != nil {
		return err
	}
	_, err = run(exec.Command(filepath.Join(home, "bin", "kafka-storage.sh"), "format",
		"--ignore-formatted", "--cluster-id", kafkaClusterID, "--config", n.PropertiesFile))
	return err
}

// Restart runs the broker on the same ports and data, and waits until it
// serves. A broker that is still running is stopped first.
func (n *Node) Restart() error {
	if err := n.launch(); err != nil {
		return err
	}
	return n.awaitServing()
}

func (n *Node) launch() error {
	if err := n.Stop(); err != nil {
		return err
	}
	command, err := n.command()
	if err != nil {
		return err
	}
	output, err := os.OpenFile(n.outputFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer output.Close()
	command.Stdout, command.Stderr = output, output
	command.Env = append(os.Environ(), n.env...)
	n.process, err = Spawn(command)
	return err
}

func (n *Node) command() (*exec.Cmd, error) {
	if n.Kind == Kafka {
		home, err := n.kafkaHome()
		return exec.Command(filepath.Join(home, "bin", "kafka-server-start.sh"), n.PropertiesFile), err
	}
	binary, err := BuildTidemark()
	return exec.Command(binary, "serve", n.PropertiesFile), err
}

// awaitServing kills a node that fails to serve.
func (n *Node) awaitServing(peers ...*Node) (err error) {
	defer func() {
		if err != nil {
			err = errors.Join(n.explain(err), n.Kill())
		}
	}()
	deadline := time.After(startTimeout)
	for {
		err := n.probe(peers)
		if err == nil {
			return nil
		}
		select {
		case <-n.process.Exited():
			return fmt.Errorf("ended while starting (%s)", n.process.command.ProcessState)
		case <-deadline:
			return fmt.Errorf("not serving after %s: %w", startTimeout, err)
		case <-time.After(pollInterval):
		}
	}
}

// PID returns the broker's process id, or 0 after Stop or Kill.
func (n *Node) PID() int {
	if n.process == nil {
		return 0
	}
	return n.process.PID()
}

// Output returns all that the broker has printed, over all its runs.
func (n *Node) Output() string {
	output, err := os.ReadFile(n.outputFile)
	if err != nil {
		return err.Error()
	}
	return string(output)
}

// Stop sends SIGTERM and waits. It is an error if the broker does not end
// cleanly, or had crashed before. Stopping a stopped node does nothing.
func (n *Node) Stop() error {
	process := n.process
	if process == nil {
		return nil
	}
	if err := process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	if err := n.Resume(); err != nil {
		return err
	}
	select {
	case <-process.Exited():
	case <-time.After(stopTimeout):
		return errors.Join(n.explain(fmt.Errorf("still running %s after SIGTERM", stopTimeout)), n.Kill())
	}
	n.process = nil
	err := process.Wait()
	if err == nil || n.Kind == Kafka && process.command.ProcessState.ExitCode() == terminatedJVM {
		return nil
	}
	return n.explain(fmt.Errorf("did not stop cleanly: %w", err))
}

// Kill sends SIGKILL and waits. Killing a stopped node does nothing.
func (n *Node) Kill() error {
	process := n.process
	if process == nil {
		return nil
	}
	n.process = nil
	return process.Kill()
}

// Pause sends SIGSTOP: the broker keeps its connections open, and answers nothing.
func (n *Node) Pause() error { return n.signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (n *Node) Resume() error { return n.signal(syscall.SIGCONT) }

func (n *Node) signal(signal os.Signal) error {
	if n.process == nil {
		return fmt.Errorf("%s is not running", n)
	}
	return n.process.Signal(signal)
}

// Wipe kills the broker and leaves it an empty disk, which for Kafka is a newly formatted one.
func (n *Node) Wipe() error {
	if err := n.Kill(); err != nil {
		return err
	}
	for dir := range strings.SplitSeq(n.DataDir, ",") {
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	if n.Kind == Kafka {
		return n.formatForKafka()
	}
	return nil
}

// Crashed returns an error if the broker has ended without being told to.
func (n *Node) Crashed() error {
	if n.process == nil {
		return nil
	}
	select {
	case <-n.process.Exited():
		return n.explain(fmt.Errorf("ended by itself (%s)", n.process.command.ProcessState))
	default:
		return nil
	}
}

func (n *Node) String() string { return fmt.Sprintf("%s node %d", n.Kind, n.ID) }

// Close kills the broker if it runs, and gives up its ports and its temporary folder.
func (n *Node) Close() error {
	err := n.Kill()
	for _, cleanup := range n.cleanups {
		cleanup()
	}
	n.cleanups = nil
	return err
}

// explain adds the end of the broker's output to an error.
func (n *Node) explain(err error) error {
	const tailBytes = 8 << 10
	output := n.Output()
	return fmt.Errorf("%s: %w\n%s", n, err, output[max(0, len(output)-tailBytes):])
}
