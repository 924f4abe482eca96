package standin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/admin"
	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/logdir"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func storageTool() *Tool {
	return &Tool{
		name: "kafka-storage", purpose: "Make a cluster id, or give it to empty data directories. Tidemark needs neither step.", run: runStorage,
		usage: "random-uuid|format",
		flags: []flag{
			{"config c", "FILE", "the node's server.properties"},
			{"cluster-id t", "ID", "the cluster's id"},
			{"ignore-formatted g", "", "succeed if the directories have an id"},
			{"standalone s", "", "accepted; the settings say who the controllers are"},
			{"no-initial-controllers N", "", "accepted, likewise"},
			{"add-scram S", "USER", "refused; use the setting tidemark.scram.users"},
		},
	}
}

func runStorage(_ context.Context, c *call) error {
	command, err := c.subcommand("random-uuid", "format")
	switch {
	case err != nil:
		return err
	case command == "format":
		return formatStorage(c)
	}
	for {
		id, err := kafka.NewUUID(rand.Reader)
		if err != nil {
			return err
		}
		// A leading dash would pass for an option.
		if !strings.HasPrefix(id.String(), "-") {
			c.printf("%s\n", id)
			return nil
		}
	}
}

func formatStorage(c *call) error {
	if c.has("add-scram") {
		return misuse("Tidemark's kafka-storage has no option --add-scram; give the same text to the setting tidemark.scram.users, or to KAFKA_TIDEMARK_SCRAM_USERS")
	}
	if err := cmp.Or(c.require("config"), c.require("cluster-id")); err != nil {
		return err
	}
	file, err := admin.ReadFile(c.value("config"))
	if err != nil {
		return err
	}
	settings, err := config.Load(file, []string{"tidemark.cluster.id=" + c.value("cluster-id")})
	if err != nil {
		return err
	}
	if settings.ClusterID == "" {
		return misuse("The cluster id is empty")
	}
	paths := slices.Compact(slices.Sorted(slices.Values(append([]string{settings.MetadataDir}, settings.LogDirs...))))
	for _, path := range paths {
		// The node gives the same id to the other directories when it starts.
		switch _, err := os.Stat(filepath.Join(path, logdir.IdentityName)); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case c.has("ignore-formatted"):
			c.printf("All of the log directories are already formatted.\n")
			return nil
		default:
			return fmt.Errorf("log directory %s is already formatted. Use --ignore-formatted to ignore this directory", path)
		}
	}
	if err := claimDirectories(settings); err != nil {
		return err
	}
	for _, path := range paths {
		kind := "data"
		if path == settings.MetadataDir {
			kind = "metadata"
		}
		c.printf("Formatting %s directory %s with cluster id %s.\n", kind, path, settings.ClusterID)
	}
	return nil
}

func claimDirectories(settings *config.Node) error {
	dirs, err := logdir.Lock(logdir.Options{
		Disk: vfs.OS{}, Paths: settings.LogDirs, MetadataDir: settings.MetadataDir, NodeID: settings.ID, ClusterID: settings.ClusterID,
		Log: zap.NewNop(), Metrics: prometheus.NewRegistry(), Fatal: func(error) {},
	})
	if err != nil {
		return err
	}
	return errors.Join(dirs.Claim(settings.ClusterID), dirs.Close(kafka.NoEpoch))
}
