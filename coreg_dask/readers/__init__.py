"""One small module per input format. All of them yield `block.Block`."""
