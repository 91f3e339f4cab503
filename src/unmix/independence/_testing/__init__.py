"""Tests of independence, on ranks and in linear time. They start at ``tests``."""
