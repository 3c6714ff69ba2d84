"""Boosted trees and boosted RBMs."""
