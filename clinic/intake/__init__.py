"""Every way that records come in, other than typing: uploads, their files, and the machines' feed."""
