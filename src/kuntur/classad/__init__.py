"""The ClassAd language, with the interface of HTCondor's `classad2`."""
