package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/tidemark-broker/tidemark/internal/node"
	"github.com/tidemark-broker/tidemark/internal/vfs"
)

func quorumCommand() *cobra.Command {
	command := &cobra.Command{Use: "quorum", Short: "Repair the metadata quorum", Args: cobra.NoArgs}
	command.RunE = func(*cobra.Command, []string) error { return command.Help() }
	command.AddCommand(recoverCommand())
	return command
}

func recoverCommand() *cobra.Command {
	var overrides []string
	var dryRun bool
	command := &cobra.Command{
		Use:   "recover FILE",
		Short: "Rebuild the quorum from this controller, after most have lost their disks",
		Long: "Rebuild the metadata quorum from the disk of one stopped controller.\n\n" +
			"Use it only when no majority of the controllers has kept its metadata: changes that\n" +
			"this one had not received are lost. Stop every node, and run it on one survivor only.\n" +
			"If there are several, compare them with --dry-run and take the one with the highest\n" +
			"term, and then the highest index. FILE is that node's server.properties.",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			settings, err := loadSettings(args, overrides)
			if err != nil {
				return err
			}
			found, err := node.Recover(settings, vfs.OS{}, dryRun)
			if err != nil {
				return err
			}
			image := found.Image
			report := fmt.Sprintf("Node %d holds the metadata of cluster %s up to term %d, index %d: %d topics, %d partitions.\n",
				settings.ID, image.ClusterID(), found.Term, image.Index(), image.TopicCount(), image.PartitionCount())
			if !dryRun {
				report += "Recovered. WARNING: any later change to the metadata is lost, and brokers will drop the topics that it created.\n" +
					"Remove __tidemark_metadata on every other controller that still has it, then start all nodes.\n"
			}
			_, err = io.WriteString(command.OutOrStdout(), report)
			return err
		},
	}
	command.Flags().StringArrayVar(&overrides, "override", nil, "a setting as `key=value`, which wins over FILE; may be repeated")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "only show how far this node's metadata goes")
	return command
}
