package server

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	open           prometheus.Gauge
	closed         *prometheus.CounterVec
	received, sent prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer, budgetInUse func() int64) *metrics {
	factory := promauto.With(registerer)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tidemark_request_memory_bytes",
		Help: "Memory charged to the budget for large requests that are being read or handled.",
	}, func() float64 { return float64(budgetInUse()) })
	return &metrics{
		open: factory.NewGauge(prometheus.GaugeOpts{
			Name: "tidemark_connections_open",
			Help: "Inbound connections that are open.",
		}),
		closed: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tidemark_connections_closed_total",
			Help: "Inbound connections that have ended, by reason.",
		}, []string{"reason"}),
		received: factory.NewCounter(prometheus.CounterOpts{
			Name: "tidemark_network_received_bytes_total",
			Help: "Bytes read from inbound connections.",
		}),
		sent: factory.NewCounter(prometheus.CounterOpts{
			Name: "tidemark_network_sent_bytes_total",
			Help: "Bytes written to inbound connections.",
		}),
	}
}
