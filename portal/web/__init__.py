"""What the apps share in serving pages, REST and sockets."""
