package api

import "github.com/tidemark-broker/tidemark/internal/insight"

func (a *API) measureLag(_ call, question insight.MeasureLag) insight.Backlogs {
	return a.Partitions.MeasureLag(question)
}
