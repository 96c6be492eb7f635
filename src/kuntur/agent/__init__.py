"""The process that touches a user's files on a submit host, with that user's rights."""
