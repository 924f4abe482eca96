package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/node"
)

// imageCommand is what the scripts of the container image call. Only here do KAFKA_* variables become settings.
func imageCommand() *cobra.Command {
	command := &cobra.Command{Use: "image", Short: "Commands for the container image's scripts", Hidden: true}
	command.AddCommand(imageServeCommand(), &cobra.Command{
		Use:   "settings",
		Short: "Print the environment as a server.properties, passwords too",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			settings, _, err := loadImage(nil, nil)
			if err != nil {
				return err
			}
			for _, remark := range append(settings.Warnings, settings.Notices...) {
				command.PrintErrln("tidemark:", remark)
			}
			_, err = fmt.Fprint(command.OutOrStdout(), settings.Properties())
			return err
		},
	})
	return command
}

func imageServeCommand() *cobra.Command {
	var overrides []string
	var readyFile string
	command := &cobra.Command{
		Use:   "serve [FILE]",
		Short: "Run a node with the settings of the environment, or of FILE",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := os.Remove(readyFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			settings, topics, err := loadImage(args, overrides)
			if err != nil {
				return err
			}
			return serve(command.Context(), settings, command.ErrOrStderr(), func(ctx context.Context, running *node.Node) error {
				return finishImageStart(ctx, running, topics, readyFile)
			})
		},
	}
	command.Flags().StringArrayVar(&overrides, "override", nil, "a setting as `key=value`, which wins; may be repeated")
	command.Flags().StringVar(&readyFile, "ready-file", "", "a `path` to create once the node serves and its first topics exist")
	return command
}

func loadImage(args, overrides []string) (*config.Node, []config.FirstTopic, error) {
	image := config.Image{Environment: os.Environ(), Root: os.DirFS("/"), Overrides: overrides}
	if len(args) > 0 {
		var err error
		if image.File, err = readSettings(args[0]); err != nil {
			return nil, nil, err
		}
	}
	return config.LoadImage(image)
}

func finishImageStart(ctx context.Context, running *node.Node, topics []config.FirstTopic, readyFile string) error {
	// A compose file may give all its nodes the same variables.
	if !running.Config.IsBroker && len(topics) > 0 {
		running.Log.Info("KAFKA_CREATE_TOPICS is left to the brokers")
		topics = nil
	}
	for _, topic := range topics {
		if err := running.EnsureTopic(ctx, topic); err != nil {
			return fmt.Errorf("KAFKA_CREATE_TOPICS: %w", err)
		}
	}
	if readyFile != "" {
		if err := os.WriteFile(readyFile, nil, 0o644); err != nil {
			running.Log.Warn("the health check will fail", zap.Error(err))
		}
	}
	// Testcontainers waits for Kafka's words, and other harnesses for the last of these.
	running.Log.Info("started", zap.String("kafka", "Transitioning from RECOVERY to RUNNING; Kafka Server started"))
	return nil
}
