package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/spf13/cobra"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/node"
	"github.com/tidemark-broker/tidemark/internal/peer"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// maxSettingsBytes is far beyond any real file, and stops a wrong path from filling memory.
const maxSettingsBytes = 4 << 20

func serveCommand() *cobra.Command {
	var overrides []string
	command := &cobra.Command{
		Use:   "serve [FILE]",
		Short: "Run a node",
		Long: "Run a node until SIGTERM or SIGINT.\n\n" +
			"FILE is a Kafka server.properties. Without one, the node serves localhost:9092\n" +
			"from ./data, with metrics and health checks on 127.0.0.1:9080.",
		Example: "  tidemark serve\n" +
			"  tidemark serve server.properties\n" +
			"  tidemark serve --override log.dirs=/var/lib/tidemark --override num.partitions=6",
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			settings, err := loadSettings(args, overrides)
			if err != nil {
				return err
			}
			return serve(command.Context(), settings, command.ErrOrStderr())
		},
	}
	command.Flags().StringArrayVar(&overrides, "override", nil, "a setting as `key=value`, which wins over FILE; may be repeated")
	return command
}

func loadSettings(args, overrides []string) (*config.Node, error) {
	if len(args) == 0 {
		return config.Load(nil, overrides)
	}
	content, err := readSettings(args[0])
	if err != nil {
		return nil, err
	}
	return config.Load(content, overrides)
}

func readSettings(path string) ([]byte, error) {
	content, err := vfs.ReadLimited(path, maxSettingsBytes)
	if err != nil {
		return nil, fmt.Errorf("%w; name a server.properties file, or none for the defaults", err)
	}
	return content, nil
}

// serve runs a node until a signal comes. Each of whenReady runs once it serves, and stops it by failing.
func serve(ctx context.Context, settings *config.Node, logs io.Writer, whenReady ...func(context.Context, *node.Node) error) error {
	log, err := newLogger(settings, logs)
	if err != nil {
		return err
	}
	ctx, releaseSignals := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer releaseSignals()

	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	shares := shareDescriptors(1)
	shares.warnIfTight(log)
	running, err := node.Start(ctx, node.Options{
		Config:             settings,
		Dial:               peer.DialTCP,
		Disk:               vfs.OS{},
		Listen:             func(address string) (net.Listener, error) { return net.Listen("tcp", address) },
		Log:                log,
		Metrics:            metrics,
		MaxOpenFiles:       shares.segments,
		MaxConnections:     shares.clients,
		MaxHTTPConnections: shares.http,
		Version:            version(),
		Container:          node.DetectContainer(os.DirFS("/")),
	})
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		log.Info("stopped before it was ready")
		return nil
	}
	if err != nil {
		return err
	}
	for _, step := range whenReady {
		if err := step(ctx, running); err != nil && ctx.Err() == nil {
			return errors.Join(err, running.Stop())
		}
	}

	select {
	case <-ctx.Done():
	case <-running.Failed():
	}
	// A later signal ends the process at once. One that comes within a second
	// may be this one again, passed on by a wrapper.
	defer time.AfterFunc(time.Second, releaseSignals).Stop()
	log.Info("stopping")
	// A stop syncs many logs at once, so that the disk can serve them together. But a
	// short sync keeps its processor, and on a few cores they would go one by one.
	const stoppingProcessors = 32
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), stoppingProcessors))
	if err := running.Stop(); err != nil {
		return err
	}
	log.Info("stopped")
	return nil
}
