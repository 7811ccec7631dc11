"""What several processes need to act as one portal. Only imported when DATABASE_URL and REDIS_URL are set."""
