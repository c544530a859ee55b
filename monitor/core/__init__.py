"""What every interface shares: verdicts on a batch, the outcome of each record, and windows. No I/O and no clock."""
