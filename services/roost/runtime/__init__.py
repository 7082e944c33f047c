"""What every service shares: its process, its inbox, its link to the bus, its log and its journal."""
