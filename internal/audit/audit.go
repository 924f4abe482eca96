// Package audit writes the record of who was refused and who changed what, as
// one JSON object a line.
//
// Changes are always written. Refusals are capped each second, since anybody
// who can reach a port can cause them.
package audit

import (
	"io"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// refusalsPerSecond applies to each kind of refusal.
const refusalsPerSecond = 200

// Log is an audit log. A nil one records nothing.
type Log struct {
	changes, refusals *zap.Logger
}

// New returns a Log that writes each line to out at once. dropped is called for
// each refusal past the cap, and errors receives a line for each failed write.
func New(out io.Writer, nodeID int32, dropped func(), errors io.Writer) *Log {
	encoder := zapcore.NewJSONEncoder(zapcore.EncoderConfig{TimeKey: "time", MessageKey: "event", EncodeTime: zapcore.RFC3339NanoTimeEncoder})
	core := zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(out)), zapcore.InfoLevel).With([]zap.Field{zap.Int32("node", nodeID)})
	capped := zapcore.NewSamplerWithOptions(core, time.Second, refusalsPerSecond, 0,
		zapcore.SamplerHook(func(_ zapcore.Entry, decision zapcore.SamplingDecision) {
			if decision&zapcore.LogDropped != 0 {
				dropped()
			}
		}))
	complaints := zap.ErrorOutput(zapcore.AddSync(errors))
	return &Log{changes: zap.New(core, complaints), refusals: zap.New(capped, complaints)}
}

// Change records something that was done.
func (l *Log) Change(event string, fields ...zap.Field) {
	if l != nil {
		l.changes.Info(event, fields...)
	}
}

// Refusal returns the line on which to write a refusal, or nil if it is not to be written.
func (l *Log) Refusal(event string) *zapcore.CheckedEntry {
	if l == nil {
		return nil
	}
	return l.refusals.Check(zap.InfoLevel, event)
}
