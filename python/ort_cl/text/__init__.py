"""Text on either side of the token loop: prompts to ids, and ids to streamed text."""
