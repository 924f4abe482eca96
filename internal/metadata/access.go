package metadata

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/tidemark-broker/tidemark/internal/kafka"
)

// ACL allows or denies an operation. As a record, it is added under its id.
// The codes are those of Kafka's protocol.
type ACL struct {
	ID           kafka.UUID
	ResourceType int8
	ResourceName string
	PatternType  int8
	Principal    string
	Host         string
	Operation    int8
	Permission   int8
}

func (*ACL) recordType() recordType { return typeACL }
func (r *ACL) fields(c *codec) {
	uuid(c, &r.ID)
	integer(c, &r.ResourceType)
	text(c, &r.ResourceName)
	integer(c, &r.PatternType)
	text(c, &r.Principal)
	text(c, &r.Host)
	integer(c, &r.Operation)
	integer(c, &r.Permission)
}

func (r *ACL) apply(b *builder) error {
	setRow(&b.acls, b.base.acls, r.ID, r, false)
	return nil
}

// DeleteACL removes an ACL, if it is there.
type DeleteACL struct{ ID kafka.UUID }

func (*DeleteACL) recordType() recordType { return typeDeleteACL }
func (r *DeleteACL) fields(c *codec)      { uuid(c, &r.ID) }

func (r *DeleteACL) apply(b *builder) error {
	setRow(&b.acls, b.base.acls, r.ID, nil, true)
	return nil
}

// ACLs returns every ACL, by id.
func (m *Image) ACLs() *Table[kafka.UUID, *ACL] { return m.acls }

// ScramKey names a credential.
type ScramKey struct {
	User string
	// Mechanism is 1 for SCRAM-SHA-256 and 2 for SCRAM-SHA-512, as on the wire.
	Mechanism int8
}

func (k *ScramKey) code(c *codec) {
	text(c, &k.User)
	integer(c, &k.Mechanism)
}

// ScramCredential is what a server needs to check a password. As a record, it
// replaces whatever was stored under its key.
type ScramCredential struct {
	ScramKey
	Salt, StoredKey, ServerKey []byte
	Iterations                 int32
}

func (*ScramCredential) recordType() recordType { return typeScramCredential }
func (r *ScramCredential) fields(c *codec) {
	r.code(c)
	blob(c, &r.Salt)
	blob(c, &r.StoredKey)
	blob(c, &r.ServerKey)
	integer(c, &r.Iterations)
}

func (r *ScramCredential) apply(b *builder) error {
	setRow(&b.credentials, b.base.credentials, r.ScramKey, r, false)
	return nil
}

// DeleteScramCredential removes a credential, if it is there.
type DeleteScramCredential struct{ ScramKey }

func (*DeleteScramCredential) recordType() recordType { return typeDeleteScramCredential }
func (r *DeleteScramCredential) fields(c *codec)      { r.code(c) }

func (r *DeleteScramCredential) apply(b *builder) error {
	setRow(&b.credentials, b.base.credentials, r.ScramKey, nil, true)
	return nil
}

// ScramCredentials returns every credential.
func (m *Image) ScramCredentials() *Table[ScramKey, *ScramCredential] { return m.credentials }

func (c *codec) writeAccess(m *Image) {
	byID := func(a, b *ACL) int { return bytes.Compare(a.ID[:], b.ID[:]) }
	for _, acl := range slices.SortedFunc(maps.Values(m.acls.view()), byID) {
		c.write(acl)
	}
	byKey := func(a, b *ScramCredential) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Mechanism, b.Mechanism))
	}
	for _, credential := range slices.SortedFunc(maps.Values(m.credentials.view()), byKey) {
		c.write(credential)
	}
}
