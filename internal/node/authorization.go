package node

import (
	"fmt"
	"io"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/tidemark-broker/tidemark/internal/acl"
	"github.com/tidemark-broker/tidemark/internal/audit"
)

// openAuthorization makes the authorizer and the audit log, if the settings ask for them.
func (n *Node) openAuthorization(p *parts) error {
	settings := n.Config.Authorization()
	if settings.Enabled {
		p.api.Authorizer = acl.New(acl.Settings{SuperUsers: settings.SuperUsers, AllowUncovered: settings.AllowUncovered})
	}
	var out io.Writer
	switch settings.AuditLog {
	case "":
		return nil
	case "-":
		out = os.Stdout
	default:
		// Appending lets a rotation truncate the file under us.
		file, err := os.OpenFile(settings.AuditLog, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return fmt.Errorf("tidemark.audit.log: %w", err)
		}
		n.onStop(file.Close)
		out = file
	}
	dropped := prometheus.NewCounter(prometheus.CounterOpts{
		Name: "tidemark_audit_dropped_total", Help: "Failed logins and denials that came too fast to be written to the audit log.",
	})
	n.Metrics.MustRegister(dropped)
	p.api.Audit = audit.New(out, n.Config.ID, dropped.Inc, failedAudits{p.refusals})
	return nil
}

// failedAudits passes on what the audit log says when it can't write.
type failedAudits struct{ log *zap.Logger }

func (f failedAudits) Write(complaint []byte) (int, error) {
	f.log.Error("could not write to the audit log", zap.ByteString("cause", complaint))
	return len(complaint), nil
}
