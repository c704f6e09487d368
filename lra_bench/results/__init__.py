"""Run records, and the statistics, tables and plots made from them."""
