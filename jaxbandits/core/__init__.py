"""What everything else is made of. Nothing here touches a file, a flag or a plot."""
