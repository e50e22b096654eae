"""Cases, their ids and patients, and the tables that people bring."""
