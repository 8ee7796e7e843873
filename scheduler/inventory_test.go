package scheduler

import (
	"testing"
	"time"

	"github.com/refit-fleet/refit/internal/testenv"
	"github.com/refit-fleet/refit/messages"
)

func TestWhatASurveySawInPassingDoesNotStayInTheInventory(t *testing.T) {
	th := newTheatre(t, "2027-01-04 09:00", clusters("hub/a"))
	th.setUnhealthy("hub/a", "crash loop")
	var id int64
	testenv.Must(t, th.QueryRow(t.Context(), `insert into tasks (kind, source) values ('survey', 'hub') returning id`).Scan(&id))
	testenv.Must(t, th.store.Enlist(t.Context(), "other", "hub", time.Hour))
	survey, err := th.store.ClaimTask(t.Context(), messages.Task{Kind: messages.Survey, Source: "hub", ID: id}, "other", "token")
	testenv.Must(t, err)
	testenv.Must(t, th.store.RecordInventory(t.Context(), survey, clusters("hub/a")))
	th.Await("crash loop", `select reason from cluster_states`)
}
