"""What every screen shares. A screen imports this, and never another screen."""
