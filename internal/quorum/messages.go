package quorum

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-broker/tidemark/internal/config"
	"github.com/tidemark-broker/tidemark/internal/kafka"
	"github.com/tidemark-broker/tidemark/internal/metadata"
)

// The private API keys of the controller listener. docs/formats.md describes them.
const (
	HelloKey kmsg.Key = 10000 + iota
	RaftKey
	FollowKey
	DecideKey
)

// packet carries an encoded message wherever kmsg's interfaces are wanted.
type packet struct {
	key  kmsg.Key
	body []byte
}

func pack(key kmsg.Key, m message) *packet { return &packet{key, encode(m)} }

func (p *packet) Key() int16                  { return int16(p.key) }
func (*packet) MaxVersion() int16             { return 0 }
func (*packet) GetVersion() int16             { return 0 }
func (*packet) SetVersion(int16)              {}
func (*packet) IsFlexible() bool              { return true }
func (p *packet) AppendTo(dst []byte) []byte  { return append(dst, p.body...) }
func (p *packet) ReadFrom(body []byte) error  { p.body = body; return nil }
func (p *packet) RequestKind() kmsg.Request   { return &packet{key: p.key} }
func (p *packet) ResponseKind() kmsg.Response { return &packet{key: p.key} }

// process tells one running node from every other.
type process struct {
	NodeID int32
	// RaftID stands for the node's disk, and Incarnation for this run on it.
	RaftID, Incarnation uint64
}

func (p *process) fields(c *codec) {
	number(c, &p.NodeID)
	number(c, &p.RaftID)
	number(c, &p.Incarnation)
}

// hello asks a controller for its Status. It is the one request that carries
// no quorum id, as it is how that id is learnt.
type hello struct {
	from          process
	wantsSnapshot bool
	// claim is the asker's cluster id, if it takes the node for a stray voter of its own.
	claim string
}

func (h *hello) fields(c *codec) {
	h.from.fields(c)
	flag(c, &h.wantsSnapshot)
	if !c.reading || len(c.data) > 0 { // earlier releases end here
		text(c, &h.claim)
	}
}

// Status is what a controller says of itself.
type Status struct {
	process
	// Configured is the list of controllers in its settings.
	Configured []config.Voter
	// Session is how long it lets a broker stay silent.
	Session time.Duration
	// Quorum has no ID while the node has no Raft state. Its ClusterID is then
	// the one that the node expects, if any.
	Quorum        metadata.Quorum
	HasPartitions bool
	Term          uint64
	// Leading is set on Raft's leader, and Led on every node that knows one.
	Leading, Led bool
	// Stranded says that too many voters have lost their disks to elect anyone.
	Stranded bool

	rival rival
	// snapshot is Raft's, for a member of the quorum that has none yet.
	snapshot []byte
	// maxLevel is the highest format level that the node reads.
	maxLevel int16
	// addresses are the voters' in its image, which has none until one is added or removed.
	addresses []config.Voter
	// directory is the id of its metadata directory.
	directory kafka.UUID
	isBroker  bool
}

// rival is another process with the asker's node id. Without one, address is empty.
type rival struct {
	address string
	raftID  uint64
	// age is how long ago it was last proved alive.
	age time.Duration
}

func (s *Status) fields(c *codec) {
	s.process.fields(c)
	address := func(c *codec, v *config.Voter) {
		number(c, &v.ID)
		text(c, &v.Address)
	}
	list(c, &s.Configured, address)
	number(c, &s.Session)
	text(c, &s.Quorum.ClusterID)
	uuid(c, &s.Quorum.ID)
	list(c, &s.Quorum.Voters, func(c *codec, v *metadata.Voter) {
		number(c, &v.NodeID)
		number(c, &v.RaftID)
	})
	flag(c, &s.HasPartitions)
	number(c, &s.Term)
	flag(c, &s.Leading)
	flag(c, &s.Led)
	flag(c, &s.Stranded)
	text(c, &s.rival.address)
	number(c, &s.rival.raftID)
	number(c, &s.rival.age)
	blob(c, &s.snapshot)
	if c.reading && len(c.data) == 0 { // a release that reads only level 1 ends here
		s.maxLevel = 1
		return
	}
	number(c, &s.maxLevel)
	list(c, &s.addresses, address)
	uuid(c, &s.directory)
	flag(c, &s.isBroker)
}

func (s *Status) hasQuorum() bool { return !s.Quorum.ID.IsZero() }

// raftBatch is Raft's own messages, as protocol buffers. It gets no answer.
type raftBatch struct {
	quorumID kafka.UUID
	messages [][]byte
}

func (b *raftBatch) fields(c *codec) {
	uuid(c, &b.quorumID)
	list(c, &b.messages, func(c *codec, data *[]byte) {
		if blob(c, data); len(b.messages) > maxBatchMessages {
			c.fail()
		}
	})
}

// followRequest waits for what has committed after an index.
type followRequest struct {
	quorumID kafka.UUID
	after    uint64
}

func (r *followRequest) fields(c *codec) {
	uuid(c, &r.quorumID)
	number(c, &r.after)
}

type followResponse struct {
	err    error
	update metadata.Update
}

func (r *followResponse) fields(c *codec) {
	entry := func(c *codec, e *metadata.Entry) {
		number(c, &e.Index)
		blob(c, &e.Data)
	}
	refusal(c, &r.err)
	hasSnapshot := r.update.Snapshot != nil
	if flag(c, &hasSnapshot); hasSnapshot {
		if c.reading {
			r.update.Snapshot = new(metadata.Entry)
		}
		entry(c, r.update.Snapshot)
	}
	list(c, &r.update.Entries, entry)
}

// decideRequest wraps one of Kafka's requests for the controller.
type decideRequest struct {
	quorumID kafka.UUID
	// sequence rises with each request of a Client, and so tells which of its
	// connections is the newest, in whatever order they are read.
	sequence     uint64
	key, version int16
	body         []byte
	origin       Origin
}

func (r *decideRequest) fields(c *codec) {
	uuid(c, &r.quorumID)
	number(c, &r.sequence)
	number(c, &r.key)
	number(c, &r.version)
	blob(c, &r.body)
	if !c.reading || len(c.data) > 0 { // the first release ends here
		text(c, &r.origin.Principal)
		text(c, &r.origin.Host)
	}
}

type decideResponse struct {
	err   error
	index uint64
	body  []byte
}

func (r *decideResponse) fields(c *codec) {
	refusal(c, &r.err)
	number(c, &r.index)
	blob(c, &r.body)
}
