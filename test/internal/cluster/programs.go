package cluster

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

var (
	tidemarkBinary = sync.OnceValues(buildTidemark)
	kafkaHome      = sync.OnceValues(installKafka)
)

// BuildTidemark returns the path of the tidemark command, built from this
// checkout once per process. TIDEMARK_BINARY names one to use instead.
//
// The go command's test cache cannot see the broker's sources from this
// module, so tests that use the binary must run with -count=1.
func BuildTidemark() (path string, err error) { return tidemarkBinary() }

// KafkaHome returns the folder that holds Apache Kafka's bin/ and libs/. That
// is KAFKA_HOME if set; otherwise test/kafka/install puts Kafka in the user's
// cache, which needs Maven the first time.
func KafkaHome() (dir string, err error) { return kafkaHome() }

func buildTidemark() (string, error) {
	if path := os.Getenv("TIDEMARK_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	root, err := checkoutRoot()
	if err != nil {
		return "", err
	}
	// A path that is stable for each checkout lets the go command skip an unchanged link.
	dir, unlock, err := lockCache(fmt.Sprintf("build-%.8x", sha256.Sum256([]byte(root))))
	if err != nil {
		return "", err
	}
	defer unlock()
	path := filepath.Join(dir, "tidemark")
	build := exec.Command("go", "build", "-o", path, "./cmd/tidemark")
	build.Dir = root
	_, err = run(build)
	return path, err
}

func installKafka() (string, error) {
	if dir := os.Getenv("KAFKA_HOME"); dir != "" {
		return filepath.Abs(dir)
	}
	return InstallKafka("")
}

// InstallKafka returns the folder of a release of Apache Kafka, which it
// fetches if need be. An empty version means the one that the tests compare with.
func InstallKafka(version string) (string, error) {
	root, err := checkoutRoot()
	if err != nil {
		return "", err
	}
	install := exec.Command(filepath.Join(root, "test", "kafka", "install"))
	install.Env = append(os.Environ(), "KAFKA_VERSION="+version)
	dir, err := run(install)
	return strings.TrimSpace(dir), err
}

// lockCache returns a folder in the user's cache, which is this process's alone
// until unlock: go test runs several packages at once.
func lockCache(name string) (dir string, unlock func(), err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	dir = filepath.Join(cache, "tidemark", name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return "", nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		lock.Close()
		return "", nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return dir, func() { lock.Close() }, nil
}

func checkoutRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "test", "kafka", "install")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", errors.New("the working directory is not in a Tidemark checkout; set TIDEMARK_BINARY and KAFKA_HOME")
		}
		dir = filepath.Dir(dir)
	}
}

// run waits for a command and returns its standard output.
func run(command *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	child, err := Spawn(command)
	if err != nil {
		return "", err
	}
	if err := child.Wait(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", command, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}
