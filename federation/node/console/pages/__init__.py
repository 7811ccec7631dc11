"""The console's pages. Its views ask the archive, the PACS code and the approvals, and show the answers."""
