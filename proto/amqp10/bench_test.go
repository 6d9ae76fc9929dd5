package amqp10

import "testing"

// BenchmarkReadTransfer reads what a broker must of each message that it is sent.
func BenchmarkReadTransfer(b *testing.B) {
	payload := append(AppendDataStart((&Header{Durable: true}).Append(nil), 256), make([]byte, 256)...)
	frame := append(AppendTransferHead(nil, 0, 1, 1000, false, false, len(payload)), payload...)
	var transfer TransferFrame
	var sections Sections
	var header Header
	for b.Loop() {
		performative, rest, err := Read(frame[FrameHeaderBytes:])
		if err != nil || transfer.Read(performative) != nil || sections.Split(rest) != nil || header.Read(sections.Header) != nil || !UserID.Of(sections.Properties).IsNull() {
			b.Fatal("it does not read")
		}
	}
}
