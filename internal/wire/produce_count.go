package wire

// CountProducePartitions tells how many partitions decoding a Produce request
// would yield at most, without allocating.
func CountProducePartitions(version int16, body []byte) (count int) {
	in := reader{rest: body, flexible: version >= flexibleProduceVersion}
	in.nullableString()
	in.int16()
	in.int32()
	for topics := in.arrayLength(); topics > 0 && in.err == nil; topics-- {
		if version >= firstVersionByID {
			in.take(len(ProducePartition{}.TopicID))
		} else {
			in.string()
		}
		for left := in.arrayLength(); left > 0 && in.err == nil; left-- {
			in.int32()
			in.nullableBytes()
			in.skipTags()
			count++
		}
		in.skipTags()
	}
	return min(count, MaxProducePartitions)
}
