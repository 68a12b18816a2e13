"""What the bridges to other programs share."""
