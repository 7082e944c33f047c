"""The collector is the directory of machines. It stores nothing: startds' heartbeats fill it again."""
