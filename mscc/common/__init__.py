"""What layers and users share below `mscc.nn`: the initializers."""
