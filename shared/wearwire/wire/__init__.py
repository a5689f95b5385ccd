"""What travels between devices and workers: schemas, batches, frames, receipts and topics."""
