"""Routines: small files that each answer one question, with the models, views and key images that it takes."""
