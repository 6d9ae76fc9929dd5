// Package scale takes the built broker to its limits. The plain tests press on its memory, its
// descriptors and its files. Those with the build tag soak print figures: see "make measure".
package scale
