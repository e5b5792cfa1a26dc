"""`overhead` and `op`. `add_loop`, `harness` and `pytorch_round` import torch, and run only in children."""
