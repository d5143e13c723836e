"""SACuP and SACuP+: copy-paste augmentation with brightness matching and shadows."""
