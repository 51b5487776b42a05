"""The leaderboard: protocols, metrics, tables, Hub publishing and harness adapters."""
