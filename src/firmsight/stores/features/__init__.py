"""The features of a store, from which its silence is predicted. catalogue.toml says what each short code means."""
