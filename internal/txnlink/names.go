package txnlink

// MarkerClient is the client id under which a coordinator sends its markers.
const MarkerClient = "tidemark-txn-markers"
