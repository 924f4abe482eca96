package cleaner

const (
	pageBytes      = 512
	offsetsPerPage = pageBytes * 8
)

// offsetSet has a bit for each small number, in pages that are made when first needed.
type offsetSet []*[pageBytes]byte

// add returns the bytes that it had to take.
func (s *offsetSet) add(offset int64) (bytes int64) {
	page, bit := offset/offsetsPerPage, offset%offsetsPerPage
	if missing := int(page) + 1 - len(*s); missing > 0 {
		*s = append(*s, make(offsetSet, missing)...)
	}
	if (*s)[page] == nil {
		(*s)[page], bytes = new([pageBytes]byte), pageBytes
	}
	(*s)[page][bit/8] |= 1 << (bit % 8)
	return bytes
}

func (s offsetSet) has(offset int64) bool {
	page, bit := offset/offsetsPerPage, offset%offsetsPerPage
	return page < int64(len(s)) && s[page] != nil && s[page][bit/8]&(1<<(bit%8)) != 0
}
