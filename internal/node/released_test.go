package node_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/inspect"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// Each folder here has one data directory as a release left it when killed and when stopped, and what
// that release said it held. None may ever be changed. All were written on synctest's clock, and are
// opened on it, so nothing in them ages.
const (
	releasesDir  = "testdata/released"
	holdingsFile = "holdings.txt"
	// fillingTime is more than filling a directory takes, and less than anything in it lasts.
	fillingTime = 5 * time.Minute
)

var keepAs = flag.String("keep-as", "", "have TestThisReleaseOpensItsOwnDirectory keep it under this name")

func TestReleasedDirectoriesOpenWhole(t *testing.T) {
	releases, err := filepath.Glob(releasesDir + "/*")
	if err != nil {
		t.Fatal(err)
	}
	for _, release := range releases {
		t.Run(filepath.Base(release), func(t *testing.T) { mustOpenWhole(t, release) })
	}
	if newest := fmt.Sprint("level", metadata.MaxLevel); !slices.Contains(releases, filepath.Join(releasesDir, newest)) {
		t.Errorf("teach fill what the new format level stores, and run make fixture NAME=%s", newest)
	}
}

func TestThisReleaseOpensItsOwnDirectory(t *testing.T) {
	release := filepath.Join(t.TempDir(), "new")
	if *keepAs != "" {
		release = filepath.Join(releasesDir, *keepAs)
	}
	inCluster(t, func(c *cluster) {
		m := startAll(c.addKeeper())[0]
		m.fill()
		held, killed := strings.Join(m.holdings(), "\n")+"\n", m.disk.Clone()
		m.stop()
		// Mkdir refuses a name that is taken.
		c.must(os.Mkdir(release, 0o755))
		c.must(os.WriteFile(filepath.Join(release, holdingsFile), []byte(held), 0o644))
		c.must(pack(killed, filepath.Join(release, "killed.zip")))
		c.must(pack(m.disk, filepath.Join(release, "stopped.zip")))
	})
	mustOpenWhole(t, release)
}

func mustOpenWhole(t *testing.T, release string) {
	held, err := os.ReadFile(filepath.Join(release, holdingsFile))
	if err != nil {
		t.Fatal(err)
	}
	for _, ending := range []string{"killed", "stopped"} {
		t.Run(ending, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				time.Sleep(fillingTime)
				m := c.addKeeper()
				m.unpack(filepath.Join(release, ending+".zip"))
				// Each further start reads what this release has made of the directory.
				for _, end := range []func(){func() {}, m.losePower, m.stop} {
					end()
					startAll(m)[0].mustHold(string(held))
					m.wantSeries(map[string]float64{"log_index_rebuilds_total": 0, "log_recovery_cut_bytes_total": 0})
				}
				m.mustCarryOn()
				m.stop()
				_, err := inspect.Verify(m.disk, "/data", func(fault inspect.Fault) error { return fmt.Errorf("%+v", fault) })
				c.must(err)
			})
		})
	}
}

// mustHold lets a later release have more to say, so long as it says all that the earlier one did.
func (m *machine) mustHold(held string) {
	m.t.Helper()
	now := map[string]string{}
	for _, line := range m.holdings() {
		subject, value, _ := strings.Cut(line, ": ")
		now[subject] = value
	}
	for line := range strings.Lines(held) {
		if subject, want, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); now[subject] != want {
			m.t.Errorf("%s:\n got %s\nwant %s", subject, now[subject], want)
		}
	}
}

// mustCarryOn has the clients of fill go on where they stopped.
func (m *machine) mustCarryOn() {
	m.t.Helper()
	writer := m.producersOf("orders")[0]
	for _, next := range []struct {
		ahead int32
		want  kafka.ErrorCode
	}{{5, kafka.OutOfOrderSequenceNumber}, {0, kafka.None}, {1, kafka.None}} {
		if got := m.offer("orders", sequenced(writer.ProducerID, writer.LastSequence+next.ahead, "more")); got != next.want {
			m.t.Errorf("a sequence %d past the last gives %v, want %v", next.ahead, got, next.want)
		}
	}
	if got := strings.Count(fmt.Sprint(m.contents("orders", 1)), "more"); got != 1 {
		m.t.Errorf("a retry and a write left %d records", got)
	}

	open := m.transaction(openTransaction)
	if id := m.producerID(); id <= open.ProducerID {
		m.t.Errorf("a new producer gets the id %d, after %d", id, open.ProducerID)
	}
	m.end(&transactor{id: openTransaction, producer: open.ProducerID, epoch: open.ProducerEpoch}, true)
	if got := m.fetch("payments", 0, kafka.ReadCommitted); got.LastStableOffset != got.HighWatermark {
		m.t.Errorf("after the open transaction's commit, payments is stable up to %d of %d", got.LastStableOffset, got.HighWatermark)
	}
	if got := m.offsetsOf("ledger"); !strings.Contains(got, openTransaction) {
		m.t.Errorf("the offset of the open transaction is not among %s", got)
	}

	classic := m.classicGroup("billing").Members[0]
	m.succeed(&kmsg.HeartbeatRequest{Version: 4, Group: "billing", Generation: 1, MemberID: classic.MemberID, InstanceID: classic.InstanceID})
	for _, member := range m.consumerGroup("shipping").Members {
		m.succeed(&kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: "shipping", MemberID: member.MemberID, MemberEpoch: member.MemberEpoch, RebalanceTimeoutMillis: -1})
	}
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// unpack gives the machine the data directory in an archive.
func (m *machine) unpack(file string) {
	m.t.Helper()
	archive, err := zip.OpenReader(file)
	m.must(err)
	defer archive.Close()
	m.must(fs.WalkDir(archive, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return vfs.MkdirAll(m.disk, path.Join("/data", name))
		}
		content, err := fs.ReadFile(archive, name)
		if err != nil {
			return err
		}
		return vfs.ReplaceFile(m.disk, path.Join("/data", name), content)
	}))
}

func pack(disk vfs.FS, file string) error {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	if err := errors.Join(packDir(archive, disk, ""), archive.Close()); err != nil {
		return err
	}
	return os.WriteFile(file, packed.Bytes(), 0o644)
}

func packDir(archive *zip.Writer, disk vfs.FS, dir string) error {
	entries, err := disk.ReadDir(path.Join("/data", dir))
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if entry.IsDir() {
			err = errors.Join(err, packDir(archive, disk, name))
			continue
		}
		content, readErr := vfs.ReadFile(disk, path.Join("/data", name))
		packed, createErr := archive.Create(name)
		if err = errors.Join(err, readErr, createErr); err == nil {
			_, err = packed.Write(content)
		}
	}
	return err
}
