"""Stan programs, run through CmdStan."""
