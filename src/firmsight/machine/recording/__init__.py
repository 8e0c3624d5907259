"""What has run: each block, where its code came from, the time that it took and the stack that it used."""
