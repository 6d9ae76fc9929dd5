// Package features tests delays, exact expiry, retry, deduplication, streams, consistent hashing,
// browse, replay and change in place, through real clients. It also runs their examples in docs/.
package features
